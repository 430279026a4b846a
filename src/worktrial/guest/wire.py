"""The frames that the host and the guest exchange, many streams over one channel.

The host opens a stream for each request, with an odd number. The guest opens one, with an even
number, for each connection to a forwarded port. A side may have at most WINDOW messages
unacknowledged on a stream, so a slow stream holds up no other and neither side's memory grows.
"""

import struct

HEADER = struct.Struct(">IBI")  # Stream, kind, length of what follows.

OPEN = 0  # JSON: the request.
NOTE = 1  # JSON: a message.
DATA = 2  # Bytes: a message.
END = 3  # No more messages in this direction.
ACK = 4  # One message was taken.
STOP = 5  # From the host: kill this stream's command.
CLOSE = 6  # JSON: the result. The stream is gone.

CHUNK = 256 * 1024
MAX_FRAME = 1024 * 1024
WINDOW = 4
MAX_CONNECTIONS = 64

# The first byte of each piece of a command's output.
STDOUT = b"1"
STDERR = b"2"
TAIL = 64 * 1024  # How much is kept of the end of output that is too long.

MAX_PATH = 900  # Bytes. Leaves room for the run folder's own path, on any host.
MAX_DEPTH = 64

"""An image for a model, within the limits of every vendor."""

from typing import NamedTuple

MAX_IMAGES = 50  # In a request, as at Azure.
MAX_SIDE = 1568  # Pixels. Anthropic shrinks what is larger, and refuses many over 2,000.
MAX_IMAGE_BYTES = 270_000  # So that a full request, in base64, is within Google's 20 MB.


class Picture(NamedTuple):
    label: str  # What the model is told that it is, such as "page 2".
    media_type: str
    base64: str

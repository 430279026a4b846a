"""The model's context window, and the share of it that each thing may take."""

from dataclasses import dataclass

# For what the server has not counted yet. Both err on the side of more tokens.
BYTES_PER_TOKEN = 3
IMAGE_TOKENS = 1600


@dataclass
class Window:
    size: int  # In tokens. Lowered when the server refuses a request that seemed to fit.
    answer: int = 0  # The output cap, which some servers count against the window.

    @property
    def full_at(self) -> int:
        return max(self.size // 2, min(self.size * 4 // 5, self.size - self.answer))

    @property
    def recent_tokens(self) -> int:
        return self.size // 5

    @property
    def images(self) -> int:
        return max(1, min(10, self.size // 4 // IMAGE_TOKENS))

    @property
    def notes_bytes(self) -> int:
        return min(16_000, self._bytes(0.1))

    @property
    def summary_bytes(self) -> int:
        return min(16_000, self._bytes(0.1))

    @property
    def record_bytes(self) -> int:
        """How much of the past one request for a summary may hold."""
        return self._bytes(0.6)

    def result_bytes(self, calls: int) -> int:
        """For each result of an answer that made this many calls."""
        return max(200, min(30_000, self._bytes(0.15) // calls))

    def _bytes(self, share: float) -> int:
        return int(self.size * share * BYTES_PER_TOKEN)


def size_of(text: str) -> int:
    return len(text.encode(errors="replace"))


def clip(text: str, max_bytes: int) -> str:
    """Keep the start and the end, where a command says what it is doing and how that went."""
    data, half = text.encode(errors="replace"), max_bytes // 2
    if len(data) <= max_bytes:
        return data.decode()
    start, end = (part.decode(errors="ignore") for part in (data[:half], data[len(data) - half :]))
    return f"{start}\n[... {len(data) - 2 * half:,} bytes left out ...]\n{end}"

"""A registry that can be written to."""

from ..queries import Reader
from ..store import Store


class ReadWriter(Reader):
    """What imports, maintenance and Braintrust links are given: a registry whose store they can write to."""

    def __init__(self, store: Store) -> None:
        self.store: Store = store  # pyright: ignore[reportIncompatibleVariableOverride]

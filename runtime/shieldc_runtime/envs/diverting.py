"""Put a function in the place of one object's method, unseen by the ties and by copies."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from shieldc_runtime.ties.libraries import StandIn, real
from shieldc_runtime.ties.values import ABSENT

T = TypeVar("T")


class _Diversion(partial[Any], StandIn):
    """Takes a method's place on one object. A copy of that object gets the method itself."""

    layer: object
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (getattr(type(self.layer), self.name), self.layer)


def divert(layer: object, name: str, method: Callable[..., Any]) -> None:
    """Have `method` called in the place of one of the layer's own."""
    diversion = _Diversion(method)
    diversion.layer, diversion.name = layer, name
    diversion.stands_for = real(vars(layer).get(name, ABSENT))
    vars(layer)[name] = diversion


def diverted(layer: object, methods: Mapping[str, Callable[..., Any]], run: Callable[[], T]) -> T:
    """Call `run` while these functions take the place of the layer's methods."""
    own = vars(layer)
    before = {name: own[name] for name in methods if name in own}
    for name, method in methods.items():
        divert(layer, name, method)
    try:
        return run()
    finally:
        for name in methods:
            del own[name]
        own.update(before)

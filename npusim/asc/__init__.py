"""The kernel language, under the names of Huawei's pyasc."""

# Loaded first, since `install` puts pyasc's module of that name in its place.
from npusim.asc import language as language
from npusim.asc import runtime as runtime
from npusim.asc.facade import Facade as _Facade

_facade = _Facade(globals())
__getattr__, __dir__ = _facade.attribute, _facade.names

"""pyasc's library of higher-level calls."""

from npusim.asc.facade import Facade as _Facade

_facade = _Facade(globals())
__getattr__, __dir__ = _facade.attribute, _facade.names

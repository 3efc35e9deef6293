"""Moving tensors and trying instructions one at a time, with no kernel to write."""

from npusim.session.picture import Picture
from npusim.session.pricing import TransferCost, cost
from npusim.session.session import Session
from npusim.session.tensor import SessionTensor
from npusim.session.transfer import Transfer

__all__ = ["Picture", "Session", "SessionTensor", "Transfer", "TransferCost", "cost"]

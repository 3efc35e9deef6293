"""What an AI CPU kernel returns."""

from enum import IntEnum


class Status(IntEnum):
    """The vendor's codes; success is 0. Its 501 to 505 report hardware faults and never arise here."""

    OK = 0
    PARAM_INVALID = 1
    INNER_ERROR = 2
    TIMEOUT = 3
    PROTOBUF_ERROR = 4
    SHARDER_ERROR = 5
    END_OF_SEQUENCE = 201

"""Messages of plain data and NumPy arrays, which both Python versions read without pickle.

A message is one line of JSON, in which each array is replaced by its dtype and shape, followed
by the arrays' bytes in order of appearance.
"""

import json
from typing import IO, Any

import numpy as np

_ARRAY_KEY = "__ndarray__"
_NUMERIC_KINDS = "biufc"


def encode_message(message: Any) -> bytes:
    """Encodes JSON values and numeric arrays. Tuples become lists, and NumPy scalars numbers.

    Raises:
        TypeError: `message` contains a value of another type.
    """
    buffers = []

    def encode_array(value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(f"Expected plain data or a numeric array, got {type(value).__name__}.")
        if isinstance(value, np.generic):
            return value.item()
        buffers.append(value.tobytes())
        return {_ARRAY_KEY: [value.dtype.str, value.shape]}

    header = json.dumps(message, default=encode_array)
    return b"".join([header.encode(), b"\n", *buffers])


def read_message(stream: IO[bytes]) -> Any:
    """Reads one message from a buffered stream.

    Raises:
        EOFError: The stream ended before the message did.
        ValueError: The stream does not contain a message.
    """

    def decode_array(record: dict[str, Any]) -> Any:
        if _ARRAY_KEY not in record:
            return record
        dtype, shape = record[_ARRAY_KEY]
        num_bytes = np.dtype(dtype).itemsize * int(np.prod(shape))
        buffer = bytearray(stream.read(num_bytes))
        if len(buffer) < num_bytes:
            raise EOFError
        return np.frombuffer(buffer, dtype).reshape(shape)

    header = stream.readline()
    if not header.endswith(b"\n"):
        raise EOFError
    return json.loads(header, object_hook=decode_array)

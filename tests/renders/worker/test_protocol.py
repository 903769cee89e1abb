import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as numpy_strategies

from renders.worker.protocol import encode_message, read_message

ARRAYS = numpy_strategies.arrays(
    numpy_strategies.floating_dtypes()
    | numpy_strategies.integer_dtypes()
    | numpy_strategies.boolean_dtypes(),
    numpy_strategies.array_shapes(min_dims=0, min_side=0),
)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(ARRAYS, ARRAYS)
def test_messages_round_trip_bit_for_bit(first, second):
    message = {"z": [{"nested": first.T}], "a": second, "text": "line\né", "state": 2**127}
    stream = io.BytesIO(encode_message(message) + encode_message(np.float32(0.5)))
    decoded = read_message(stream)
    for actual, expected in ((decoded["z"][0]["nested"], first.T), (decoded["a"], second)):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes()
        assert actual.flags.writeable
    assert (decoded["text"], decoded["state"]) == ("line\né", 2**127)
    assert read_message(stream) == 0.5


def test_truncated_message_raises_eof_error():
    content = encode_message({"image": np.ones(3)})
    for length in range(len(content)):
        with pytest.raises(EOFError):
            read_message(io.BytesIO(content[:length]))


@pytest.mark.parametrize("value", [object(), np.array([None]), {1}])
def test_python_objects_are_refused(value):
    with pytest.raises(TypeError, match="plain data"):
        encode_message(value)

"""The variants in which many tests run."""

import pytest

from tests.support.wires import WIRES

each_api = pytest.mark.parametrize("api", WIRES)
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])

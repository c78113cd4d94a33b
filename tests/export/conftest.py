from functools import partial

import pytest

from tests.export.running import exported


@pytest.fixture
def export(tmp_path):
    return partial(exported, tmp_path)

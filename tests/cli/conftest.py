import pytest

from tests.support.cli import Cli


@pytest.fixture
def cli(api):
    return Cli(api)

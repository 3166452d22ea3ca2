import os
from contextlib import closing

import pytest

from benchmarks.sql.databases import ENGINES, POSTGRES_VARIABLE, Database


@pytest.fixture(scope="module", params=ENGINES)
def database(request):
    if request.param == "postgres" and not os.environ.get(POSTGRES_VARIABLE):
        pytest.skip(f"No PostgreSQL server: set {POSTGRES_VARIABLE} to its URL, as .ci/run does.")
    with closing(Database(request.param)) as connection:
        yield connection

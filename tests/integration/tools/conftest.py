import itertools
import json

import pytest


@pytest.fixture
def saved(tmp_path):
    """Writes objects to a new file."""
    serial = itertools.count()

    def save(*objects):
        path = tmp_path / f"{next(serial)}.json"
        path.write_text("\n".join(map(json.dumps, objects)))
        return path

    return save

"""Reading `teams`."""

import json

import pytest
import yaml

from extender.model.errors import InvalidInput
from extender.model.policy import read_policy
from tests.harness.team_builders import team

A = team("a")
SELECTING = {"name": "s", "namespaceSelector": {"matchLabels": {"team": "s"}}}


def with_gpus(*entries):
    return [A | {"gpus": list(entries)}]


@pytest.mark.parametrize(
    ("teams", "error"),
    [
        ([A, team("b") | {"namespaces": ["b", "a"]}], "teams.1.namespaces.1: a is also in team a"),
        ([A, A | {"namespaces": ["b"]}], "teams.1.name: teams.0 is also called a"),
        ([SELECTING, SELECTING | {"name": "t"}], "teams.1.namespaceSelector: team s selects the same"),
        ([team("a", 9, 8)], "teams.0.gpus.0: guaranteed (9) is above max (8)"),
        (
            with_gpus({"models": ["L4", "H100"]}, {"models": ["h100 pcie"]}),
            "teams.0.gpus.1.models: 'h100 pcie' overlaps 'H100' of gpus.0",
        ),
        (with_gpus({"models": ["A100"]}, {"models": ["A*"]}), "teams.0.gpus.1.models: 'A*' overlaps"),
        (with_gpus({"max": 1}, {"models": [], "max": 2}), "teams.0.gpus.1: has no models, like gpus.0"),
        (with_gpus({"models": ["H100,L4"]}), "teams.0.gpus.0.models.0: 'H100,L4' is not the name of one"),
        (with_gpus({"models": ["-"]}), "teams.0.gpus.0.models.0: '-' is not the name of one"),
        (with_gpus({"models": "H100"}), "teams.0.gpus.0.models: must be a list"),
        (with_gpus({"max": -1}), "teams.0.gpus.0.max: Input should be greater than or equal to 0"),
        (with_gpus({"max": True}), "teams.0.gpus.0.max: must be a number"),
        (with_gpus({"cap": 1}), "teams.0.gpus.0.cap: unknown key"),
        ([{"name": "a"}], "teams.0: needs namespaces or a namespaceSelector"),
        ([A | {"namespaces": ["a-*"]}], "teams.0.namespaces.0: 'a-*' is not the name of a namespace"),
        ([A | {"name": "a\nb"}], "teams.0.name: 'a\\nb' must be 1 to 100 printable"),
        (with_gpus({"models": [f"m{n}" for n in range(65)]}), "teams.0: names more than 64 models"),
    ],
)
def test_a_bad_team_is_refused_with_its_path(tmp_path, teams, error):
    (path := tmp_path / "policy.json").write_text(json.dumps({"teams": teams}))

    with pytest.raises(InvalidInput) as raised:
        read_policy(path)

    assert error in str(raised.value)


def test_names_may_look_like_numbers_and_two_teams_may_group_models_differently(tmp_path):
    teams = [
        {
            "name": 2024,
            "namespaces": [2024],
            "gpus": [{"models": [4090, "A10"], "max": "0.5"}, {"models": ["A100"]}],
        },
        team("b", models=["A10", "A100"]),
    ]
    (path := tmp_path / "policy.yaml").write_text(yaml.safe_dump({"teams": teams}))

    first = read_policy(path).teams[0]

    assert (first.name, first.namespaces) == ("2024", ("2024",))
    assert (first.gpus[0].models, first.gpus[0].max) == (("4090", "A10"), 0.5)

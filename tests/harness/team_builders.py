"""Teams for a policy. Each has the one namespace of its own name."""


def team(name, guaranteed=0, cap=None, models=("H100",), more=()):
    entry = {"models": list(models), "guaranteed": guaranteed, "max": cap}
    return {"name": name, "namespaces": [name], "gpus": [entry, *more]}


def teams(*listed, **settings):
    return {"teams": list(listed), **settings}

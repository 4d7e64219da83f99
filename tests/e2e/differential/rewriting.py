"""Changed copies of nested objects."""


def rewritten(value, change):
    """Apply `change` to every dict, innermost first."""
    if isinstance(value, dict):
        return change({key: rewritten(each, change) for key, each in value.items()})
    return [rewritten(each, change) for each in value] if isinstance(value, list) else value


def without_field(field, value):
    return rewritten(value, lambda part: {key: each for key, each in part.items() if key != field})

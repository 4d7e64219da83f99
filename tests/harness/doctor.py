"""Reads the report of `doctor`."""


def findings(report, status):
    """The text of every finding of `doctor` with that status."""
    found = [each for check in report["checks"].values() for each in check]
    assert all(each["mend"] for each in found if each["status"] != "ok")
    return "\n".join(each["text"] for each in found if each["status"] == status)

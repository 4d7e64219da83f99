"""Reads the report of `doctor`."""


def said(report, status):
    """The text of every finding of `doctor` with that status."""
    findings = [each for check in report["checks"].values() for each in check]
    assert all(each["mend"] for each in findings if each["status"] != "ok")
    return "\n".join(each["text"] for each in findings if each["status"] == status)

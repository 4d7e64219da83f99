"""The bytes that editors and shells make of a text, and the objects in which people keep Helm values."""

SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "Windows code page": lambda text: text.encode("cp1252"),
    "blank lines around": lambda text: f"\n\n{text}\n\n".encode(),
    "Ctrl-Z": lambda text: text.encode() + b"\x1a",
}


def flux_release(values):
    metadata = {"name": "tool", "namespace": "flux-system"}
    return {
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": metadata,
        "spec": {"values": values},
    }


def argo_application(**helm):
    sources = [{"ref": "values"}, {"chart": "tool", "helm": helm}]
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Application",
        "metadata": {},
        "spec": {"sources": sources},
    }

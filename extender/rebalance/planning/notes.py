"""Why pods stay where they are, gathered into a few lines."""

from collections import defaultdict

from extender.model.pod.record import Pod

_MAX_LINES_PER_PLUGIN = 20


class Notes:
    def __init__(self) -> None:
        self._by_plugin: dict[str, dict[str, dict[str, None]]] = defaultdict(dict)

    def add(self, plugin: str, text: str, pod: Pod | None = None) -> None:
        pods = self._by_plugin[plugin].setdefault(text, {})
        if pod:
            pods[pod.full_name] = None

    def has_any(self, plugin: str) -> bool:
        return plugin in self._by_plugin

    def lines(self) -> list[str]:
        lines = []
        for plugin, notes in self._by_plugin.items():
            shown = [_line(text, list(pods)) for text, pods in list(notes.items())[:_MAX_LINES_PER_PLUGIN]]
            if hidden := len(notes) - len(shown):
                shown.append(f"and {hidden} more reasons")
            lines += [f"{plugin}: {line}" if plugin else line for line in shown]
        return lines


def _line(text: str, pods: list[str]) -> str:
    if not pods:
        return text
    return f"{pods[0]}{f' and {len(pods) - 1} more' if pods[1:] else ''}: {text}"

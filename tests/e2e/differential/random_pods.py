"""Random pods. Labels, keys and values come from small sets, so that selectors often find something."""

from tests.harness.builders import GPU, HOSTNAME, ZONE

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
FPGA = "example.com/fpga"
HUGE_PAGES = "hugepages-2Mi"
NAMESPACES = {"red": {"env": "prod"}, "green": {"env": "prod", "team": "ml"}, "blue": {"env": "test"}}
POD_LABELS = {"app": ("web", "db", "cache"), "tier": ("front", "back"), "rev": ("1", "2")}
NODE_LABELS = {
    ZONE: ("us-east1-a", "us-east1-b", "us-east1-c"),
    "rack": ("r1", "r2", "r3", "r4", ""),
    "disk": ("ssd", "hdd"),
    "generation": ("1", "3", "03", "5", "12", "new"),
}
TAINT_KEYS = ("dedicated", "spot", "flaky")
TAINT_VALUES = ("", "x", "y")
EFFECTS = ("NoSchedule", "NoExecute", "PreferNoSchedule")
IMAGES = ("app", "app:v2", "example.com:5000/model", "example.com/big:1", f"base@sha256:{'0' * 64}", "tiny:1")
OVERHEAD = {"cpu": "1250m", "memory": "1500Mi"}
RUNTIME_CLASS = "sandbox"
_TOPOLOGY_KEYS = (ZONE, HOSTNAME, "rack")
_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


class PodMaker:
    def __init__(self, dice, node_names):
        self._dice = dice
        self._node_names = node_names

    def pod(self, name, odds):
        """`odds` gives the chance of each feature, by the name of the method that adds it."""
        dice = self._dice
        labels = {key: dice.choice(values) for key, values in POD_LABELS.items() if dice.chance(0.85)}
        namespace = dice.choices(list(NAMESPACES), (4, 1, 1))[0]
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": namespace, "labels": labels},
            "spec": {"containers": [self._container(f"app-{n}", 1) for n in range(dice.choice((1, 1, 2)))]},
        }
        for feature, probability in odds.items():
            if dice.chance(probability):
                getattr(self, feature)(pod)
        return pod

    def large(self, pod):
        pod["spec"]["containers"].append(self._container("large", 6))

    def devices(self, pod):
        resources = pod["spec"]["containers"][0]["resources"]
        name = self._dice.choice((FPGA, FPGA, GPU, HUGE_PAGES))
        count = self._dice.choice((0, 1, 1, 2, 3))
        resources["limits"][name] = f"{count * 256}Mi" if name == HUGE_PAGES else str(count)
        if "memory" not in resources["limits"]:
            resources["requests"].setdefault("memory", "64Mi")  # huge pages alone are not accepted

    def init_containers(self, pod):
        steps = [self._container(f"init-{n}", 5) for n in range(self._dice.randint(1, 3))]
        for step in steps:
            if self._dice.chance(0.4):
                step["restartPolicy"] = "Always"
        pod["spec"]["initContainers"] = steps

    def overhead(self, pod):
        pod["spec"] |= {"runtimeClassName": RUNTIME_CLASS, "overhead": OVERHEAD}

    def pod_level_resources(self, pod):
        # The API server wants them to cover the containers' own, so those have to be small.
        for container in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())):
            container["resources"] = {"requests": self._dice.part_of({"cpu": "50m", "memory": "10Mi"})}
        amounts = {"cpu": str(self._dice.randint(1, 5)), "memory": f"{self._dice.randint(1, 9)}Gi"}
        stated = self._dice.choice(("requests", "requests", "limits"))
        pod["spec"]["resources"] = {stated: self._dice.part_of(amounts, 0.7)}

    def host_ports(self, pod):
        dice = self._dice
        container = dice.choice((*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())))
        container["ports"] = [
            {"containerPort": 8000 + port, "hostPort": port}
            | dice.part_of({"protocol": dice.choice(("UDP", "TCP"))}, 0.5)
            | dice.part_of({"hostIP": dice.choice(("0.0.0.0", "192.0.2.1", "192.0.2.2"))}, 0.6)
            for port in dice.some((80, 443, 53), 1, 2)
        ]
        if dice.chance(0.15):
            pod["spec"]["hostNetwork"] = True
            for port in container["ports"]:
                port["containerPort"] = port.pop("hostPort")

    def tolerations(self, pod):
        pod["spec"]["tolerations"] = [self._toleration() for _ in range(self._dice.randint(1, 4))]

    def node_selector(self, pod):
        key = self._dice.choice(list(NODE_LABELS))
        pod["spec"]["nodeSelector"] = {key: self._dice.choice(NODE_LABELS[key])}

    def required_nodes(self, pod):
        terms = [self.node_term() for _ in range(self._dice.choice((1, 1, 2)))]
        _affinity(pod, "nodeAffinity")[REQUIRED] = {"nodeSelectorTerms": terms}

    def preferred_nodes(self, pod):
        _affinity(pod, "nodeAffinity")[PREFERRED] = self._weighted("preference", self.node_term)

    def hard_spread(self, pod):
        self._spread(pod, "DoNotSchedule")

    def spread_over_some_nodes(self, pod):
        """Only here does it matter whether the nodes that the pod rules out count."""
        pod["spec"].pop("topologySpreadConstraints", None)
        self.hard_spread(pod)
        pod["spec"]["nodeSelector"] = {"disk": self._dice.choice(NODE_LABELS["disk"])}

    def soft_spread(self, pod):
        self._spread(pod, "ScheduleAnyway")

    def required_company(self, pod):
        terms = [self._pod_term() for _ in range(self._dice.choice((1, 1, 2)))]
        _affinity(pod, "podAffinity")[REQUIRED] = terms

    def own_group(self, pod):
        """It wants its own kind, of which there may be none yet."""
        group = {"group": self._dice.choice("pqrs")}
        pod["metadata"]["labels"] |= group
        _affinity(pod, "podAffinity")[REQUIRED] = [
            {"topologyKey": key, "labelSelector": {"matchLabels": group}}
            for key in self._dice.some(_TOPOLOGY_KEYS, 1, 2)
        ]

    def required_distance(self, pod):
        terms = [self._pod_term() for _ in range(self._dice.choice((1, 1, 2)))]
        _affinity(pod, "podAntiAffinity")[REQUIRED] = terms

    def preferred_company(self, pod):
        _affinity(pod, "podAffinity")[PREFERRED] = self._weighted("podAffinityTerm", self._pod_term)

    def preferred_distance(self, pod):
        _affinity(pod, "podAntiAffinity")[PREFERRED] = self._weighted("podAffinityTerm", self._pod_term)

    def node_term(self):
        dice, term = self._dice, {}
        if dice.chance(0.85):
            term["matchExpressions"] = [self._node_expression() for _ in range(dice.choice((1, 1, 2)))]
        if dice.chance(0.1 if term else 0.85):
            name = dice.choice((*self._node_names, "departed"))
            operator = dice.choice(("In", "NotIn"))
            term["matchFields"] = [{"key": "metadata.name", "operator": operator, "values": [name]}]
        return term

    def _container(self, name, scale):
        dice = self._dice
        amounts = {
            "cpu": f"{dice.choice((0, 100, 250, 333, 500)) * scale}m",
            "memory": f"{dice.choice((0, 128, 300, 512, 1024)) * scale}{dice.choice(('Mi', 'M'))}",
        }
        amounts = dice.part_of(amounts, 0.8) | dice.part_of({"ephemeral-storage": f"{2 * scale}Gi"}, 0.2)
        resources = {"requests": {}, "limits": {}, "limits" if dice.chance(0.15) else "requests": amounts}
        return {"name": name, "image": dice.choice(IMAGES), "resources": resources}

    def _toleration(self):
        dice = self._dice
        effect = dice.part_of({"effect": dice.choice(EFFECTS)}, 0.5)
        if dice.chance(0.08):
            return {"operator": "Exists"} | effect
        key = {"key": dice.choice((*TAINT_KEYS, "node.kubernetes.io/unschedulable"))}
        if dice.chance(0.5):
            return key | effect | {"operator": "Exists"}
        return key | effect | {"value": dice.choice(TAINT_VALUES)} | dice.part_of({"operator": "Equal"})

    def _node_expression(self):
        if self._dice.chance(1 / 3):
            operator, bound = self._dice.choice(("Gt", "Lt")), self._dice.choice(("1", "3", "4", "12"))
            return {"key": "generation", "operator": operator, "values": [bound]}
        return self._expression(NODE_LABELS)

    def _expression(self, labels):
        key, operator = self._dice.choice(list(labels)), self._dice.choice(_LABEL_OPERATORS)
        values = {"values": self._dice.some(labels[key], 1, 2)} if operator.endswith("In") else {}
        return {"key": key, "operator": operator} | values

    def _selector(self, labels):
        dice, selector = self._dice, {}
        if dice.chance(0.65):
            key = dice.choice(list(labels))
            selector["matchLabels"] = {key: dice.choice(labels[key])}
        if dice.chance(0.2 if selector else 0.85):
            selector["matchExpressions"] = [self._expression(labels)]
        return selector

    def _pod_selection(self, key_fields):
        if self._dice.chance(0.04):
            return {}
        selection = {"labelSelector": self._selector({key: POD_LABELS[key] for key in ("app", "tier")})}
        return selection | self._dice.part_of({self._dice.choice(key_fields): ["rev"]}, 0.35)

    def _pod_term(self):
        dice = self._dice
        by_label = self._selector({"env": ("prod", "test"), "team": ("ml", "web")})
        return (
            {"topologyKey": dice.choice(_TOPOLOGY_KEYS)}
            | self._pod_selection(("matchLabelKeys", "mismatchLabelKeys"))
            | dice.part_of({"namespaces": dice.some(list(NAMESPACES), 1, 2)}, 0.25)
            | dice.part_of({"namespaceSelector": by_label}, 0.3)
        )

    def _spread(self, pod, when):
        dice = self._dice
        for key in dice.some(_TOPOLOGY_KEYS, 1, 2):
            constraint = {"topologyKey": key, "maxSkew": dice.choice((1, 1, 2, 3)), "whenUnsatisfiable": when}
            constraint |= self._pod_selection(("matchLabelKeys",))
            for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
                constraint |= dice.part_of({policy: dice.choice(("Honor", "Ignore"))}, 0.8)
            if when == "DoNotSchedule" and dice.chance(0.4):
                constraint["minDomains"] = dice.randint(2, 6)
            pod["spec"].setdefault("topologySpreadConstraints", []).append(constraint)

    def _weighted(self, field, make):
        return [
            {"weight": self._dice.randint(1, 100), field: make()} for _ in range(self._dice.randint(1, 3))
        ]


def _affinity(pod, kind):
    return pod["spec"].setdefault("affinity", {}).setdefault(kind, {})

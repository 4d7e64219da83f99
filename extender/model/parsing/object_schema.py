"""The fields of Kubernetes objects that we read, and the check that sent or saved objects pass through.

Objects from the API server are already in this form and skip the check.
It is written by hand because keys match in any letter case and nulls are dropped, as in Go.
msgspec cannot do that, and pydantic then takes 1.6 times as long.
"""

from collections.abc import Callable
from types import GenericAlias
from typing import Any, TypeAlias, TypedDict

from extender.model.errors import InvalidInput
from extender.model.parsing.documents import Json
from extender.model.storage import INLINE_DISKS, MIGRATED

Schema: TypeAlias = Callable[[Any], Any]

_OUTLINES: dict[Schema, Any] = {}


class _Mismatch(Exception):
    def __init__(self, expected: str) -> None:
        self.expected = expected
        self.path = ""

    def inside(self, step: str) -> "_Mismatch":
        self.path = step + self.path
        return self


def conform(value: Any, schema: Schema, name: str) -> Json:
    """A copy with only the known fields, spelled as the API server does, without nulls."""
    try:
        conformed: Json = schema(value)
    except _Mismatch as error:
        raise InvalidInput(f"{name}{error.path} must be {error.expected}") from None
    return conformed


def outline_of(schema: Schema) -> Any:
    """A type that names the schema's fields and leaves their values open, so a decoder can skip the rest."""
    return _OUTLINES.get(schema, Any)


def _text(value: Any) -> str:
    if type(value) is str:
        return value
    # Unquoted YAML turns label values and quantities into numbers and booleans.
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value)
    raise _Mismatch("a string")


def _integer(value: Any) -> int:
    if type(value) is not int or abs(value) > 2**31:
        raise _Mismatch("a 32-bit integer")
    return value


def _size(value: Any) -> int:
    if type(value) is not int or abs(value) > 2**63:
        raise _Mismatch("a whole number")
    return value


def _flag(value: Any) -> bool:
    if type(value) is not bool:
        raise _Mismatch("true or false")
    return value


def _text_map(value: Any) -> dict[str, str]:
    if type(value) is not dict:
        raise _Mismatch("a map of strings")
    for key, item in value.items():
        if type(item) is not str or type(key) is not str:
            return {_text(key): "" if item is None else _text(item) for key, item in value.items()}
    return value


def _list(schema: Schema) -> Schema:
    def conform_list(value: Any) -> list[Any]:
        if type(value) is not list:
            raise _Mismatch("a list")
        items: list[Any] = []
        try:
            for item in value:
                if item is not None:
                    items.append(schema(item))
        except _Mismatch as error:
            raise error.inside(f"[{len(items)}]") from None
        return items

    _OUTLINES[conform_list] = GenericAlias(list, outline_of(schema))
    return conform_list


def _record(**fields: Schema) -> Schema:
    by_lower_case = {name.lower(): name for name in fields}

    def conform_record(value: Any) -> Json:
        if type(value) is not dict:
            raise _Mismatch("an object")
        record = {}
        try:
            for key, item in value.items():
                name = key if key in fields else by_lower_case.get(str(key).lower())
                if name is not None and item is not None:
                    record[name] = fields[name](item)
        except _Mismatch as error:
            raise error.inside(f".{name}") from None
        return record

    outlines = {name: outline_of(schema) for name, schema in fields.items()}
    _OUTLINES[conform_record] = TypedDict("Record", outlines, total=False)  # type: ignore[operator]
    return conform_record


_TEXTS = _list(_text)
_METADATA = _record(
    name=_text,
    namespace=_text,
    uid=_text,
    resourceVersion=_text,
    creationTimestamp=_text,
    deletionTimestamp=_text,
    labels=_text_map,
    annotations=_text_map,
    ownerReferences=_list(_record(kind=_text, name=_text, uid=_text, controller=_flag)),
)
_EXPRESSIONS = _list(_record(key=_text, operator=_text, values=_TEXTS))
_LABEL_SELECTOR = _record(matchLabels=_text_map, matchExpressions=_EXPRESSIONS)
_NODE_TERM = _record(matchExpressions=_EXPRESSIONS, matchFields=_EXPRESSIONS)
_NODE_SELECTOR = _record(nodeSelectorTerms=_list(_NODE_TERM))
_POD_TERM = _record(
    topologyKey=_text,
    labelSelector=_LABEL_SELECTOR,
    namespaces=_TEXTS,
    namespaceSelector=_LABEL_SELECTOR,
    matchLabelKeys=_TEXTS,
    mismatchLabelKeys=_TEXTS,
)
_POD_AFFINITY = _record(
    requiredDuringSchedulingIgnoredDuringExecution=_list(_POD_TERM),
    preferredDuringSchedulingIgnoredDuringExecution=_list(
        _record(weight=_integer, podAffinityTerm=_POD_TERM)
    ),
)
_AFFINITY = _record(
    nodeAffinity=_record(
        requiredDuringSchedulingIgnoredDuringExecution=_NODE_SELECTOR,
        preferredDuringSchedulingIgnoredDuringExecution=_list(
            _record(weight=_integer, preference=_NODE_TERM)
        ),
    ),
    podAffinity=_POD_AFFINITY,
    podAntiAffinity=_POD_AFFINITY,
)
_RESOURCES = _record(requests=_text_map, limits=_text_map)
_PORTS = _list(_record(containerPort=_integer, hostPort=_integer, hostIP=_text, protocol=_text))
_CONTAINERS = _list(
    _record(
        name=_text,
        image=_text,
        resources=_RESOURCES,
        restartPolicy=_text,
        restartPolicyRules=_list(_record(action=_text)),
        volumeMounts=_list(_record(bindMountOptions=_TEXTS)),
        ports=_PORTS,
        securityContext=_record(privileged=_flag),
    )
)
_CONTAINER_STATE = _record(waiting=_record(reason=_text), terminated=_record(reason=_text, exitCode=_integer))
_CONTAINER_STATUSES = _list(
    _record(
        name=_text,
        resources=_RESOURCES,
        allocatedResources=_text_map,
        restartCount=_integer,
        state=_CONTAINER_STATE,
    )
)
_CONDITIONS = _list(_record(type=_text, status=_text, reason=_text, lastTransitionTime=_text))
_POD_VOLUME = _record(
    name=_text,
    persistentVolumeClaim=_record(claimName=_text),
    ephemeral=_record(),
    emptyDir=_record(),
    hostPath=_record(),
    **dict.fromkeys(INLINE_DISKS, _record()),
)
_SPREAD_CONSTRAINT = _record(
    topologyKey=_text,
    maxSkew=_integer,
    minDomains=_integer,
    whenUnsatisfiable=_text,
    labelSelector=_LABEL_SELECTOR,
    matchLabelKeys=_TEXTS,
    nodeAffinityPolicy=_text,
    nodeTaintsPolicy=_text,
)

POD = _record(
    metadata=_METADATA,
    spec=_record(
        nodeName=_text,
        schedulerName=_text,
        schedulingGates=_list(_record(name=_text)),
        priority=_integer,
        priorityClassName=_text,
        preemptionPolicy=_text,
        hostNetwork=_flag,
        hostUsers=_flag,
        terminationGracePeriodSeconds=_size,
        activeDeadlineSeconds=_size,
        volumes=_list(_POD_VOLUME),
        containers=_CONTAINERS,
        initContainers=_CONTAINERS,
        overhead=_text_map,
        resources=_RESOURCES,
        resourceClaims=_list(_record(name=_text)),
        nodeSelector=_text_map,
        affinity=_AFFINITY,
        tolerations=_list(_record(key=_text, operator=_text, value=_text, effect=_text)),
        topologySpreadConstraints=_list(_SPREAD_CONSTRAINT),
        workloadRef=_record(name=_text, podGroup=_text, podGroupReplicaKey=_text),
        schedulingGroup=_record(podGroupName=_text),
    ),
    status=_record(
        phase=_text,
        nominatedNodeName=_text,
        reason=_text,
        startTime=_text,
        qosClass=_text,
        resources=_RESOURCES,
        allocatedResources=_text_map,
        conditions=_CONDITIONS,
        containerStatuses=_CONTAINER_STATUSES,
        initContainerStatuses=_CONTAINER_STATUSES,
        ephemeralContainerStatuses=_CONTAINER_STATUSES,
        extendedResourceClaimStatus=_record(requestMappings=_list(_record(resourceName=_text))),
    ),
)
NODE = _record(
    metadata=_record(name=_text, labels=_text_map, annotations=_text_map),
    spec=_record(unschedulable=_flag, taints=_list(_record(key=_text, value=_text, effect=_text))),
    status=_record(
        allocatable=_text_map,
        capacity=_text_map,
        declaredFeatures=_TEXTS,
        images=_list(_record(names=_TEXTS, sizeBytes=_size)),
        conditions=_list(_record(type=_text, status=_text)),
    ),
)
BUDGET = _record(
    metadata=_METADATA,
    spec=_record(selector=_LABEL_SELECTOR, unhealthyPodEvictionPolicy=_text),
    status=_record(
        disruptionsAllowed=_integer, disruptedPods=_text_map, currentHealthy=_integer, desiredHealthy=_integer
    ),
)
DEVICE_CLASS = _record(metadata=_METADATA, spec=_record(extendedResourceName=_text))
NAMESPACE = _record(metadata=_METADATA)
SERVICE = _record(metadata=_METADATA, spec=_record(selector=_text_map))
CLAIM = _record(
    metadata=_METADATA,
    spec=_record(volumeName=_text, storageClassName=_text, accessModes=_TEXTS, resources=_RESOURCES),
    status=_record(phase=_text),
)
VOLUME = _record(
    metadata=_METADATA,
    spec=_record(
        nodeAffinity=_record(required=_NODE_SELECTOR),
        csi=_record(driver=_text, volumeHandle=_text),
        storageClassName=_text,
        accessModes=_TEXTS,
        capacity=_text_map,
        claimRef=_record(namespace=_text, name=_text),
        **dict.fromkeys(MIGRATED, _record()),
    ),
    status=_record(phase=_text),
)
STORAGE_CLASS = _record(
    metadata=_METADATA,
    provisioner=_text,
    volumeBindingMode=_text,
    allowedTopologies=_list(_record(matchLabelExpressions=_EXPRESSIONS)),
)
CSI_NODE = _record(
    metadata=_METADATA, spec=_record(drivers=_list(_record(name=_text, allocatable=_record(count=_integer))))
)
CSI_DRIVER = _record(metadata=_METADATA, spec=_record(storageCapacity=_flag))
POD_GROUP = _record(metadata=_METADATA, spec=_record(minMember=_integer))
PRIORITY_CLASS = _record(metadata=_METADATA, value=_integer, preemptionPolicy=_text, globalDefault=_flag)
_COUNTS = {"replicas": _integer, "parallelism": _integer, "completions": _integer}
WORKLOAD = _record(
    metadata=_METADATA, spec=_record(template=POD, volumeClaimTemplates=_list(_record()), **_COUNTS)
)
CRON_JOB = _record(metadata=_METADATA, spec=_record(jobTemplate=WORKLOAD))
NAMED = _record(metadata=_record(name=_text, namespace=_text))

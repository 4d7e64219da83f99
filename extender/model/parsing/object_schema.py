"""The fields of Kubernetes objects that we read."""

from extender.model.parsing.conforming import flag, integer, list_of, record, size, text, text_map
from extender.model.storage import INLINE_DISKS, MIGRATED

TEXTS = list_of(text)
METADATA = record(
    name=text,
    namespace=text,
    uid=text,
    resourceVersion=text,
    creationTimestamp=text,
    deletionTimestamp=text,
    labels=text_map,
    annotations=text_map,
    ownerReferences=list_of(record(kind=text, name=text, uid=text, controller=flag)),
)
TAINTS = list_of(record(key=text, value=text, effect=text))
TOLERATIONS = list_of(record(key=text, operator=text, value=text, effect=text))
_EXPRESSIONS = list_of(record(key=text, operator=text, values=TEXTS))
_LABEL_SELECTOR = record(matchLabels=text_map, matchExpressions=_EXPRESSIONS)
_NODE_TERM = record(matchExpressions=_EXPRESSIONS, matchFields=_EXPRESSIONS)
NODE_SELECTOR = record(nodeSelectorTerms=list_of(_NODE_TERM))
_POD_TERM = record(
    topologyKey=text,
    labelSelector=_LABEL_SELECTOR,
    namespaces=TEXTS,
    namespaceSelector=_LABEL_SELECTOR,
    matchLabelKeys=TEXTS,
    mismatchLabelKeys=TEXTS,
)
_POD_AFFINITY = record(
    requiredDuringSchedulingIgnoredDuringExecution=list_of(_POD_TERM),
    preferredDuringSchedulingIgnoredDuringExecution=list_of(
        record(weight=integer, podAffinityTerm=_POD_TERM)
    ),
)
_AFFINITY = record(
    nodeAffinity=record(
        requiredDuringSchedulingIgnoredDuringExecution=NODE_SELECTOR,
        preferredDuringSchedulingIgnoredDuringExecution=list_of(
            record(weight=integer, preference=_NODE_TERM)
        ),
    ),
    podAffinity=_POD_AFFINITY,
    podAntiAffinity=_POD_AFFINITY,
)
_RESOURCES = record(requests=text_map, limits=text_map)
_PORTS = list_of(record(containerPort=integer, hostPort=integer, hostIP=text, protocol=text))
_CONTAINERS = list_of(
    record(
        name=text,
        image=text,
        resources=_RESOURCES,
        restartPolicy=text,
        restartPolicyRules=list_of(record(action=text)),
        volumeMounts=list_of(record(bindMountOptions=TEXTS)),
        ports=_PORTS,
        securityContext=record(privileged=flag),
    )
)
_CONTAINER_STATE = record(waiting=record(reason=text), terminated=record(reason=text, exitCode=integer))
_CONTAINER_STATUSES = list_of(
    record(
        name=text,
        resources=_RESOURCES,
        allocatedResources=text_map,
        restartCount=integer,
        state=_CONTAINER_STATE,
    )
)
_CONDITIONS = list_of(record(type=text, status=text, reason=text, message=text, lastTransitionTime=text))
_POD_VOLUME = record(
    name=text,
    persistentVolumeClaim=record(claimName=text),
    ephemeral=record(),
    emptyDir=record(),
    hostPath=record(),
    **dict.fromkeys(INLINE_DISKS, record()),
)
_SPREAD_CONSTRAINT = record(
    topologyKey=text,
    maxSkew=integer,
    minDomains=integer,
    whenUnsatisfiable=text,
    labelSelector=_LABEL_SELECTOR,
    matchLabelKeys=TEXTS,
    nodeAffinityPolicy=text,
    nodeTaintsPolicy=text,
)

POD_SPEC = record(
    nodeName=text,
    schedulerName=text,
    schedulingGates=list_of(record(name=text)),
    priority=integer,
    priorityClassName=text,
    preemptionPolicy=text,
    runtimeClassName=text,
    hostNetwork=flag,
    hostUsers=flag,
    terminationGracePeriodSeconds=size,
    activeDeadlineSeconds=size,
    volumes=list_of(_POD_VOLUME),
    containers=_CONTAINERS,
    initContainers=_CONTAINERS,
    overhead=text_map,
    resources=_RESOURCES,
    resourceClaims=list_of(record(name=text, resourceClaimName=text, resourceClaimTemplateName=text)),
    nodeSelector=text_map,
    affinity=_AFFINITY,
    tolerations=TOLERATIONS,
    topologySpreadConstraints=list_of(_SPREAD_CONSTRAINT),
    workloadRef=record(name=text, podGroup=text, podGroupReplicaKey=text),
    schedulingGroup=record(podGroupName=text),
)
POD = record(
    metadata=METADATA,
    spec=POD_SPEC,
    status=record(
        phase=text,
        nominatedNodeName=text,
        reason=text,
        startTime=text,
        qosClass=text,
        resources=_RESOURCES,
        allocatedResources=text_map,
        conditions=_CONDITIONS,
        containerStatuses=_CONTAINER_STATUSES,
        initContainerStatuses=_CONTAINER_STATUSES,
        ephemeralContainerStatuses=_CONTAINER_STATUSES,
        resourceClaimStatuses=list_of(record(name=text, resourceClaimName=text)),
        extendedResourceClaimStatus=record(
            resourceClaimName=text, requestMappings=list_of(record(resourceName=text))
        ),
    ),
)
NODE = record(
    metadata=record(name=text, labels=text_map, annotations=text_map),
    spec=record(unschedulable=flag, taints=TAINTS),
    status=record(
        allocatable=text_map,
        capacity=text_map,
        declaredFeatures=TEXTS,
        images=list_of(record(names=TEXTS, sizeBytes=size)),
        conditions=list_of(record(type=text, status=text)),
    ),
)
BUDGET = record(
    metadata=METADATA,
    spec=record(selector=_LABEL_SELECTOR, unhealthyPodEvictionPolicy=text),
    status=record(
        disruptionsAllowed=integer, disruptedPods=text_map, currentHealthy=integer, desiredHealthy=integer
    ),
)
NAMESPACE = record(metadata=METADATA)
SERVICE = record(metadata=METADATA, spec=record(selector=text_map))
CLAIM = record(
    metadata=METADATA,
    spec=record(volumeName=text, storageClassName=text, accessModes=TEXTS, resources=_RESOURCES),
    status=record(phase=text),
)
VOLUME = record(
    metadata=METADATA,
    spec=record(
        nodeAffinity=record(required=NODE_SELECTOR),
        csi=record(driver=text, volumeHandle=text),
        storageClassName=text,
        accessModes=TEXTS,
        capacity=text_map,
        claimRef=record(namespace=text, name=text),
        **dict.fromkeys(MIGRATED, record()),
    ),
    status=record(phase=text),
)
STORAGE_CLASS = record(
    metadata=METADATA,
    provisioner=text,
    volumeBindingMode=text,
    allowedTopologies=list_of(record(matchLabelExpressions=_EXPRESSIONS)),
)
CSI_NODE = record(
    metadata=METADATA, spec=record(drivers=list_of(record(name=text, allocatable=record(count=integer))))
)
CSI_DRIVER = record(metadata=METADATA, spec=record(storageCapacity=flag))
POD_GROUP = record(metadata=METADATA, spec=record(minMember=integer))
PRIORITY_CLASS = record(metadata=METADATA, value=integer, preemptionPolicy=text, globalDefault=flag)
RUNTIME_CLASS = record(
    metadata=METADATA,
    overhead=record(podFixed=text_map),
    scheduling=record(nodeSelector=text_map, tolerations=TOLERATIONS),
)
_BOUNDS = dict.fromkeys(("default", "defaultRequest", "min", "max"), text_map)
LIMIT_RANGE = record(metadata=METADATA, spec=record(limits=list_of(record(type=text, **_BOUNDS))))
NAMED = record(metadata=record(name=text, namespace=text))

"""The fields that we read of the objects of Dynamic Resource Allocation."""

from extender.model.parsing.conforming import flag, list_of, map_of, record, size, text, text_map
from extender.model.parsing.object_schema import METADATA, NODE_SELECTOR, TAINTS, TEXTS, TOLERATIONS

_SELECTORS = list_of(record(cel=record(expression=text)))
_COUNTERS = map_of(record(value=text))
_REQUEST_POLICY = record(default=text, validValues=TEXTS, validRange=record(min=text, max=text, step=text))
_OF_A_DEVICE = {
    "attributes": map_of(record(string=text, int=size, bool=flag, version=text)),
    "capacity": map_of(record(value=text, requestPolicy=_REQUEST_POLICY)),
    "consumesCounters": list_of(record(counterSet=text, counters=_COUNTERS)),
    "taints": TAINTS,
    "allowMultipleAllocations": flag,
}
_DEVICE = record(name=text, basic=record(**_OF_A_DEVICE), **_OF_A_DEVICE)  # v1beta1 has them under `basic`
_OF_A_REQUEST = {
    "name": text,
    "deviceClassName": text,
    "selectors": _SELECTORS,
    "allocationMode": text,
    "count": size,
    "adminAccess": flag,
    "tolerations": TOLERATIONS,
    "capacity": record(requests=text_map),
}
_REQUEST = record(**_OF_A_REQUEST)
_CLAIM_SPEC = record(
    devices=record(
        requests=list_of(record(exactly=_REQUEST, firstAvailable=list_of(_REQUEST), **_OF_A_REQUEST)),
        constraints=list_of(record(requests=TEXTS, matchAttribute=text, distinctAttribute=text)),
    )
)
_RESULT = record(
    request=text,
    driver=text,
    pool=text,
    device=text,
    adminAccess=flag,
    shareID=text,
    consumedCapacity=text_map,
)

DEVICE_CLASS = record(metadata=METADATA, spec=record(extendedResourceName=text, selectors=_SELECTORS))
RESOURCE_SLICE = record(
    metadata=METADATA,
    spec=record(
        driver=text,
        pool=record(name=text, generation=size, resourceSliceCount=size),
        nodeName=text,
        devices=list_of(_DEVICE),
        sharedCounters=list_of(record(name=text, counters=_COUNTERS)),
    ),
)
RESOURCE_CLAIM = record(
    metadata=METADATA,
    spec=_CLAIM_SPEC,
    status=record(
        allocation=record(devices=record(results=list_of(_RESULT)), nodeSelector=NODE_SELECTOR),
        reservedFor=list_of(record(resource=text, name=text, uid=text)),
    ),
)
CLAIM_TEMPLATE = record(metadata=METADATA, spec=record(spec=_CLAIM_SPEC, devices=record()))
TAINT_RULE = record(
    metadata=METADATA,
    spec=record(
        deviceSelector=record(
            driver=text, pool=text, device=text, deviceClassName=text, selectors=_SELECTORS
        ),
        taint=record(key=text, value=text, effect=text),
    ),
)

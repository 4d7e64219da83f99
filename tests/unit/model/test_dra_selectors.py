"""CEL selectors: Kubernetes' answers, and no harm from one that is built to be costly."""

import pytest

from tests.harness import dra_builders as dra
from tests.unit.model.dra_support import fits, node_with, refusal_of

OWN, OTHER = f"device.attributes['{dra.NVIDIA}']", "device.attributes['other.example.com']"
MEMORY, CAPABILITY = f"device.capacity['{dra.NVIDIA}'].memory", f"{OWN}.cudaComputeCapability"
TEXT, NUMBERS = f"'{'a' * 400}'", str(list(range(100)))


def selecting(*expressions, count=1, name="chosen"):
    return dra.claim(name, dra.request("gpu", count, *expressions))


def nested_binds(first, step, depth):
    """Each variable is `step` of the one before, which `step` calls v."""
    body = "size(v) > 0"
    for _ in range(depth):
        body = f"cel.bind(v, {step}, {body})"
    return f"cel.bind(v, {first}, {body})"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f"{MEMORY}.compareTo(quantity('80Gi')) >= 0", False),
        (f"{MEMORY}.isGreaterThan(quantity('79.5Gi')) && {MEMORY}.isLessThan(quantity('86G'))", True),
        (f"{MEMORY} == quantity('83516416Ki')", True),
        (f"{MEMORY}.isInteger() && {MEMORY}.asInteger() == 81559 * 1024 * 1024", True),
        (f"{MEMORY}.asApproximateFloat() > 85000000000", True),
        (f"{MEMORY}.add(1).sub({MEMORY}) == quantity('1')", True),
        (f"sign({MEMORY}.sub(quantity('80Gi'))) == -1", True),
        ("isQuantity('40Gi') && !isQuantity('40GB')", True),
        (f"{CAPABILITY}.isLessThan(semver('10.0.0')) && {CAPABILITY}.major() == 9", True),
        (f"{CAPABILITY}.isGreaterThan(semver('9.0.0-rc.1')) && {CAPABILITY} == semver('9.0.0+build')", True),
        (f"{CAPABILITY} == semver('v09', true)", True),
        ("isSemver('8.0') || isSemver('08.0.0') || !isSemver('v8.0', true)", False),
        (f"{OWN}.productName.lowerAscii().matches('^.*(a100|h100).*$')", True),
        (f"{OWN}.uuid.matches('^GPU-[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}')", True),
        (f"{OWN}.productName.replace(' ', '-').split('-').exists(word, word == 'H100')", True),
        (f"cel.bind(own, {OWN}, cel.bind(name, own.productName, has(own.brand) && name.size() > 4))", True),
        (f"{OWN}.?index.orValue(3) == 3", True),
        ("1 < 2.0", True),
        # An absent domain is empty when it is looked up, but is not listed.
        (f"!has({OTHER}.type) && {OTHER}.size() == 0", True),
        ("'other.example.com' in device.attributes", False),
        (f"'other.example.com' in device.attributes && {OTHER}.type == 'x'", False),
        ("'resource.kubernetes.io' in device.attributes && device.attributes.size() == 2", True),
        (f"device.attributes.size() == 2 && !has({OTHER}.type)", None),
        ("has(device.attributes.other) && device.attributes.size() == 2", None),
        # An absent key ends kube-scheduler's whole attempt, unless the answer does not depend on it.
        (f"{OWN}.index == 0", None),
        (f"{OWN}.index == 0 || {OWN}.type == 'gpu'", True),
        (f"{MEMORY}.major() == 0", None),
        (f"{MEMORY}.compareTo({CAPABILITY}) == 0", None),
        (f"{OWN}.productName", None),
        (f"{OWN}.productName.find('[0-9]+') == '100'", None),
        ("device.driver ==", None),
    ],
)
def test_a_selector_on_an_h100(expression, expected):
    assert fits(node_with(dra.nvidia_slice("a", 1)), selecting(expression)) is expected


@pytest.mark.parametrize(
    "expression",
    [
        f"has({OWN}.spare)",
        f"'spare' in {OWN}",
        f"'SPARE'.lowerAscii() in {OWN}",
        f"'\\x73pare' in {OWN}",
        f"{OWN}[?'spa' + 're'].hasValue()",
        f"{OWN}.exists(name, name.startsWith('spa'))",
        f"{OWN}.size() == 2",
        f"cel.bind(d, device, cel.bind(all, d.attributes, has(all['{dra.NVIDIA}'].spare)))",
        f"has((true ? {OWN} : {{}}).spare)",
        f"[{OWN}].all(each, has(each.spare))",
    ],
)
def test_devices_are_told_apart_however_a_selector_reaches_the_attribute(expression):
    devices = [dra.device("plain", {"type": "gpu"}), dra.device("marked", {"type": "gpu", "spare": True})]
    cluster = node_with(dra.resource_slice("a", dra.NVIDIA, devices))

    assert [fits(cluster, selecting(expression, count=count)) for count in (1, 2)] == [True, False]


def test_an_attribute_of_a_newer_type_stops_only_the_selectors_that_read_it():
    devices = [dra.device("gpu-0", {"type": "gpu", "links": {"ints": [1, 2]}})]
    cluster = node_with(dra.resource_slice("a", dra.NVIDIA, devices))

    assert fits(cluster, selecting(f"!has({OWN}.links)")) is None
    assert fits(cluster, selecting(f"!has({OWN}.ports)")) is True


TOO_MUCH = "too much time or memory"
COSTLY = {
    "too long": (" || ".join(["true"] * 2000), "longer than"),
    "nested brackets": ("(" * 4000 + "true" + ")" * 4000, "does not compile"),
    "a long chain": ("1 + " * 2000 + "1 > 0", "does not compile"),
    "nested loops": (f"{NUMBERS}.all(a, {NUMBERS}.all(b, {NUMBERS}.all(c, true)))", TOO_MUCH),
    "calls in a loop": (f"{NUMBERS}.all(a, {NUMBERS}.all(b, isQuantity('1')))", TOO_MUCH),
    "replace": (f"{TEXT}.replace('a', {TEXT}).replace('a', {TEXT}) == ''", TOO_MUCH),
    "replace of nothing": (f"{TEXT}.replace('', {TEXT}).replace('', {TEXT}) == ''", TOO_MUCH),
    "replace with attributes": (f"{OWN}.uuid" + f".replace('', {OWN}.uuid)" * 4 + " == ''", TOO_MUCH),
    "join": (f"{TEXT}.split('').join({TEXT}.split('').join({TEXT})) == ''", TOO_MUCH),
    "doubled text": (nested_binds(TEXT, "v + v + v + v", 9), TOO_MUCH),
    "doubled lists": (nested_binds("[1]", "[v, v, v, v, v, v]", 10), TOO_MUCH),
    "text kept in a version": (
        nested_binds(f"semver('1.0.0-' + {TEXT}).semver[3]", "v.replace('', v)", 2),
        TOO_MUCH,
    ),
    "a variable named device": (
        f"cel.bind(device, {{'driver': {TEXT}.replace('a', {TEXT})}}, device.driver.contains({TEXT}))",
        TOO_MUCH,
    ),
    "repeats in a regular expression": (f"'a'.matches('{'.{1000}' * 50}')", TOO_MUCH),
    "nested repeats": ("'a'.matches('((.{10}){1,10}){10}')", TOO_MUCH),
    "classes in a regular expression": (r"'a'.matches(r'\pL{100}')", TOO_MUCH),
    "a computed regular expression": ("'a'.matches('.{10' + '00}')", "not a literal"),
    "a range": ("lists.range(100000000).size() > 0", "it calls 'range'"),
}


@pytest.mark.parametrize(("expression", "reason"), COSTLY.values(), ids=COSTLY)
def test_a_costly_selector_is_refused_unrun_and_other_claims_are_still_evaluated(expression, reason):
    cluster = node_with(dra.nvidia_slice("a"))

    refusal = refusal_of(cluster, selecting(expression))

    assert refusal.unevaluated
    assert reason in refusal.reason
    assert fits(cluster, selecting(f"{OWN}.brand == 'Nvidia'", name="ordinary")) is True


def test_a_selector_that_is_cheap_on_one_device_is_refused_on_very_many():
    claim = selecting(f"{NUMBERS}.all(n, isQuantity('1'))")

    assert fits(node_with(dra.nvidia_slice("a", 8)), claim) is True
    assert "this many devices" in refusal_of(node_with(dra.nvidia_slice("a", 128)), claim).reason


def test_a_claim_may_have_one_selector_of_the_greatest_length_but_not_many():
    longest = [f"!({OWN}.uuid in {[f'GPU-{n}-{k:032}' for k in range(230)]})" for n in range(3)]
    cluster = node_with(dra.nvidia_slice("a"))

    assert fits(cluster, selecting(longest[0])) is True
    assert "characters in all" in refusal_of(cluster, selecting(*longest)).reason

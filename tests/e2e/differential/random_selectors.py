"""Random CEL selectors, written around one device's own values so that about half of them hold."""

import re

from tests.harness.dra_builders import BUS_ID, PCIE_ROOT

UNKNOWN_DOMAIN = "device.attributes['other.example.com']"
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_OTHER_STRINGS = ("NVIDIA A100-PCIE-40GB", "Hopper", "1g.10gb", "Flex 170", "pci0000:10", "")
_OTHER_VERSIONS = ("7.5.0", "8.0.0", "8.10.0", "9.0.0-rc.1", "9.0.0+build", "10.0.0", "580.65.6", "6.12.2")
_PATTERNS = ("^.*a100.*$", "h100|h200", "(?i)MI3[0-9]{2}X", r"^\\d", r"\\d+gb$", "^[[:alpha:] ]+$", "^nvidia")


def selector(dice, driver, device):
    """One expression for the devices of this driver."""
    first, second, third = (_test(dice, driver, device) for _ in range(3))
    expression = dice.choice(
        [
            *[first] * 5,
            f"{first} && {second}",
            f"{first} || {second}",
            f"{first} || {second} && {third}",
            f"!({first})",
            f"({first}) ? ({second}) : ({third})",
            f"device.driver == '{driver}' && ({first})",
        ]
    )
    if dice.chance(0.15):
        scope = dice.choice([f"device.attributes['{driver}']", f"device.capacity['{driver}']"])
        return f"cel.bind(own, {scope}, {expression.replace(scope, 'own')})"
    if dice.chance(0.05):
        return expression.replace(f"['{driver}']", "[device.driver]")
    return expression.replace("'", '"') if dice.chance(0.2) else expression


def amount_of(text):
    number, unit = re.fullmatch(r"(\d+)(\w*)", text).groups()
    return int(number) * _UNITS[unit]


def _test(dice, driver, device):
    # A MIG device lists only the memory slices that it covers.
    capacities = [name for name in device.get("capacity", ()) if not name.startswith("memorySlice")]
    if capacities and dice.chance(0.25):
        name = "memory" if "memory" in capacities and dice.chance(0.7) else dice.choice(capacities)
        own = amount_of(device["capacity"][name]["value"])
        return _of_quantity(dice, f"device.capacity['{driver}'].{name}", own)
    if dice.chance(0.15):
        return _of_presence(dice, driver, device)
    names = list(device["attributes"])
    name = dice.choice(
        [*names, *[n for n in names if n in ("productName", "model", "profile", PCIE_ROOT)] * 2]
    )
    [(kind, value)] = device["attributes"][name].items()
    domain, _, key = name.rpartition("/")
    path = f"device.attributes['{domain or driver}']" + (f".{key}" if dice.chance(0.8) else f"['{key}']")
    writers = {"string": _of_string, "version": _of_version, "int": _of_integer, "bool": _of_boolean}
    return writers[kind](dice, path, value)


def _of_string(dice, path, own):
    value = own if dice.chance(0.8) else dice.choice(_OTHER_STRINGS)
    other, cut = dice.choice(_OTHER_STRINGS), dice.randint(0, 3)
    word = dice.choice(re.findall("[A-Za-z0-9]+", own))
    return dice.choice(
        [
            *[f"{path} == '{value}'"] * 4,
            f"{path} != '{dice.choice([own, other])}'",
            f"{path} in ['{other}', '{value}']",
            f"{path} >= '{value}'",
            f"{path}.startsWith('{value[:5]}')",
            f"{path}.endsWith('{value[-3:]}')",
            f"{path}.contains('{word}')",
            f"{path}.matches('{dice.choice(_PATTERNS)}')",
            f"{path}.lowerAscii().matches('{dice.choice([*_PATTERNS, *[word.lower()] * 7])}')",
            f"{path}.upperAscii() == '{value.upper()}'",
            f"{path}.size() {dice.choice(_COMPARISONS)} {len(value)}",
            f"{path}.indexOf('{word}') >= {cut}",
            f"{path}.substring({min(cut, 2)}) == '{value[min(cut, 2) :]}'",
            f"{path}.split(' ')[0] == '{value.split(' ')[0]}'",
            f"{path}.replace(' ', '-') == '{value.replace(' ', '-')}'",
            f"['{other}', '{word}'].{dice.choice(['exists', 'all', 'exists_one'])}(w, {path}.contains(w))",
        ]
    )


def _of_version(dice, path, own):
    value = own if dice.chance(0.4) else dice.choice(_OTHER_VERSIONS)
    index, part = dice.choice(list(enumerate(("major", "minor", "patch"))))
    return dice.choice(
        [
            *_ordered(dice, path, f"semver('{value}')"),
            f"{path}.{part}() {dice.choice(_COMPARISONS)} {own.split('.')[index]}",
            f"{path}.compareTo(semver('v{own.rpartition('.')[0]}', true)) >= 0",
            f"{path} != semver('{value}')",
            f"isSemver('{dice.choice([value, '8.0', 'v8.0.0'])}')",
        ]
    )


def _of_quantity(dice, path, own):
    unit, size = dice.choice([(unit, size) for unit, size in _UNITS.items() if size <= max(own, 1)])
    near = max(0, own // size + dice.choice([-1, 0, 0, 1]))
    written = dice.choice([f"{near}{unit}", f"{near}{unit}", f"{near}.5{unit}", f"{near * size}e0"])
    value = f"quantity('{written}')"
    return dice.choice(
        [
            *_ordered(dice, path, value) * 2,
            f"{path}.asInteger() {dice.choice(_COMPARISONS)} {near * size}",
            f"{path}.asApproximateFloat() {dice.choice(_COMPARISONS)} {near * size}.0",
            f"sign({path}.sub({value})) {dice.choice(_COMPARISONS)} 0",
            f"{path}.add({dice.choice([1, value])}).isGreaterThan({value})",
            f"isQuantity('{dice.choice(['40Gi', '1.5G', '40GB'])}') && {path}.isInteger()",
        ]
    )


def _ordered(dice, path, value):
    return [
        f"{path}.compareTo({value}) >= 0",
        f"{path}.compareTo({value}) {dice.choice(_COMPARISONS)} 0",
        f"{path}.isGreaterThan({value})",
        f"{path}.isLessThan({value})",
        f"{path} == {value}",
    ]


def _of_integer(dice, path, own):
    return dice.choice([f"{path} {dice.choice(_COMPARISONS)} {own}", f"{path} % 2 == 0", f"{path} in [0, 2]"])


def _of_boolean(dice, path, _):
    return dice.choice([f"{path} == true", f"{path} == false", f"!{path}"])


def _of_presence(dice, driver, device):
    """Keys and domains that may be absent. An absent domain is empty, but an absent key is an error."""
    own = f"device.attributes['{driver}']"
    key = dice.choice(["type", "profile", "numaNode", "index"])
    kind = device["attributes"]["type"]["string"]
    return dice.choice(
        [
            f"has({own}.{key})",
            f"!has({own}.{key})",
            f"'{key}' in {own}",
            f"{own}.?{key}.orValue('{kind}') == '{kind}'",
            f"{own}.exists(name, name == '{key}')",
            f"has(device.capacity['{driver}'].memory)",
            f"has(device.attributes['{BUS_ID.partition('/')[0]}'].pcieRoot)",
            f"{dice.choice(['', '!'])}has({UNKNOWN_DOMAIN}.type)",
            f"{UNKNOWN_DOMAIN}.size() == 0",
            f"{UNKNOWN_DOMAIN}.?healthy.orValue(true)",
            f"'{dice.choice([driver, 'other.example.com'])}' in device.attributes",
            "!has(device.capacity['other.example.com'].memory)",
            dice.choice([f"{own}.index == 0", f"({own}.index == 0 || {own}.type == '{kind}')"]),
        ]
    )

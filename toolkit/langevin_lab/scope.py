"""Which settings have an effect, by the registry's tables."""

from langevin_lab.registry import CHAIN_SETTINGS, METHODS, OPERATORS, SAMPLERS
from langevin_lab.settings import GROUPS

SAMPLING_SETTINGS = ("level", "chains", "keep_samples")  # of any method that draws samples
_OF_ANY_SCAN = ("array", "slice")  # the rest of their group is for CT
_OF_SIMULATION = ("crop", "noise_seed")
_OF_SOME_METHODS = {*CHAIN_SETTINGS, *SAMPLING_SETTINGS, *GROUPS["Training"], "precision"}.union(
    *(entry.settings for entry in (SAMPLERS | METHODS).values())
)


def applies(name: str, operator: str, method: str, *, simulated: bool = True) -> bool:
    """Whether a setting has any effect with this operator and method, on a known image or on the user's own data."""
    if name in ("operator", "method"):
        return True
    if name in GROUPS["Operator"]:
        return name in OPERATORS[operator].settings
    if name in GROUPS["Scan"]:
        return not simulated and (operator == "ct" or name in _OF_ANY_SCAN)
    if name in _OF_SIMULATION:
        return simulated
    return name not in _OF_SOME_METHODS or name in method_settings(method)


def method_settings(method: str) -> tuple[str, ...]:
    """What a method takes. The user's own sampler may take whatever Adam-LD does."""
    if method in METHODS:
        own = METHODS[method].settings
    else:
        own = (*CHAIN_SETTINGS, *SAMPLERS.get(method, SAMPLERS["adam-ld"]).settings)
    samples = "burn_in" in own or method == "sbnn"  # which sets its own burn-in
    return (*own, *(SAMPLING_SETTINGS if samples else ()), *(("precision",) if "preset" in own else ()))

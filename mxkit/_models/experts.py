"""A mixture's experts, however a file lays them out: one by one or stacked, apart or fused."""

import re
from typing import NamedTuple

from mxkit._files.checkpoints.checkpoint import Checkpoint
from mxkit._files.checkpoints.weights import Weight
from mxkit._models.names import plain_name
from mxkit._models.parts import Part

GATE, UP, DOWN, GATE_AND_UP = "gate", "up", "down", "gate_up"
_ROLES = {"w1": GATE, "w3": UP, "w2": DOWN, "input_linear": GATE_AND_UP, "output_linear": DOWN}
_ROLES |= {
    name: role
    for role in (GATE, UP, DOWN, GATE_AND_UP)
    for name in (f"{role}_proj", f"ffn_{role}_exps")
}
_EXPERT = re.compile(
    r"(?P<layer>.*?)\.(?:(?:experts|switch_mlp)\.(?:(?P<number>[0-9]{1,9})\.)?|(?=ffn_|(?:in|out)put_linear))"
    rf"(?P<role>{'|'.join(_ROLES)})(?:\.weight|(?P<bias>[._]bias))?(?:\[(?P<index>[0-9]{{1,9}})\])?"
)


class Place(NamedTuple):
    """It is the same in every layout."""

    layer: str
    role: str
    is_bias: bool


def place_of(weight: Weight) -> tuple[Place, int | None] | None:
    """And its expert's number, unless it is a stack."""
    if not (found := _EXPERT.fullmatch(weight.name)):
        return None
    number, is_bias = found["number"] or found["index"], bool(found["bias"])
    if number is None and len(weight.shape) < 3 - is_bias:
        return None
    layer = re.sub(r"\.mlp$", "", plain_name(found["layer"]))
    layer = re.sub(r"^(blk|h)\.", "layers.", layer)
    return Place(layer, _ROLES[found["role"]], is_bias), None if number is None else int(number)


class Experts:
    def __init__(self, model: Checkpoint) -> None:
        self.held: dict[Place, dict[int, Part]] = {}
        for weight in model.weights.values():
            if found := place_of(weight):
                place, number = found
                stacked = {at: Part(weight, at) for at in range(weight.shape[0] * (number is None))}
                self.held.setdefault(place, {}).update(stacked or {number or 0: Part(weight, None)})
        self.takes_turns = model.description.model_type == "gpt_oss" or any(
            name.endswith(("gate_up_proj_bias", "gate_up_proj_blocks")) for name in model.stored
        )
        """In gpt-oss, fused rows of gate and up alternate. Elsewhere the gate's come first."""

    def holders(self, place: Place, expert: int) -> dict[str, Part]:
        """By role: the part that is this one, or that has it as a half, or its two halves."""
        ways = {GATE_AND_UP: (GATE, UP), GATE: (GATE_AND_UP,), UP: (GATE_AND_UP,)}
        for roles in ((place.role,), ways.get(place.role, (DOWN,))):
            of_roles = {role: self.held.get(place._replace(role=role), {}) for role in roles}
            if all(expert in each for each in of_roles.values()):
                return {role: each[expert] for role, each in of_roles.items()}
        return {}

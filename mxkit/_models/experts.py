"""A mixture's experts, however a file lays them out: one by one or stacked, apart or fused."""

import re
from typing import NamedTuple

from mxkit._files.checkpoints.checkpoint import Checkpoint
from mxkit._files.checkpoints.weights import Weight
from mxkit._models.batches import WeightRef
from mxkit._models.names import plain_name

GATE, UP, DOWN, GATE_AND_UP = "gate", "up", "down", "gate_up"
_ROLES = {
    **dict.fromkeys(("gate_proj", "w1", "ffn_gate_exps", "ffn_gate_shexp"), GATE),
    **dict.fromkeys(("up_proj", "w3", "fc1", "ffn_up_exps", "ffn_up_shexp"), UP),
    **dict.fromkeys(
        ("down_proj", "w2", "fc2", "output_linear", "ffn_down_exps", "ffn_down_shexp"), DOWN
    ),
    **dict.fromkeys(("gate_up_proj", "input_linear", "ffn_gate_up_exps"), GATE_AND_UP),
}
_EXPERT = re.compile(
    r"(?P<layer>.*?)\."
    r"(?:(?:experts|switch_mlp|moe|shared_experts?|shared_mlp)\.(?:(?P<number>[0-9]{1,9})\.)?"
    r"|(?=ffn_|(?:in|out)put_linear))"
    rf"(?P<role>{'|'.join(_ROLES)})"
    r"(?:\.weight|(?P<bias>[._]bias))?"
    r"(?:\[(?P<index>[0-9]{1,9})\])?"
)


class Place(NamedTuple):
    """Where a weight belongs in a mixture, whichever way its file lays the experts out."""

    layer: str
    role: str
    is_bias: bool


def place_of(weight: Weight) -> tuple[Place, int | None] | None:
    """Its place and its expert's number, which a stack lacks; or None if it is no expert."""
    if not (found := _EXPERT.fullmatch(weight.name)):
        return None
    number, is_bias = found["number"] or found["index"], bool(found["bias"])
    is_shared = "shared_" in weight.name or "_shexp" in weight.name
    if number is None and len(weight.shape) < 3 - is_bias:
        if not is_shared:
            return None
        number = "0"
    layer = re.sub(r"\.(mlp|moe|mixer)$", "", plain_name(found["layer"]))
    layer = "shared." * is_shared + re.sub(r"^(blk|h)\.", "layers.", layer)
    return Place(layer, _ROLES[found["role"]], is_bias), None if number is None else int(number)


class Experts:
    def __init__(self, model: Checkpoint) -> None:
        self.held: dict[Place, dict[int, WeightRef]] = {}
        for weight in model.weights.values():
            if found := place_of(weight):
                place, number = found
                stacked = {
                    at: WeightRef(weight, at) for at in range(weight.shape[0] * (number is None))
                }
                self.held.setdefault(place, {}).update(
                    stacked or {number or 0: WeightRef(weight, None)}
                )
        self.takes_turns = model.description.model_type == "gpt_oss" or any(
            name.endswith(("gate_up_proj_bias", "gate_up_proj_blocks")) for name in model.stored
        )
        """In gpt-oss, fused rows of gate and up alternate. Elsewhere the gate's come first."""

    def holders(self, place: Place, expert: int) -> dict[str, WeightRef]:
        """What holds this expert, by role: one weight, the fused gate and up, or those two."""
        ways = {GATE_AND_UP: (GATE, UP), GATE: (GATE_AND_UP,), UP: (GATE_AND_UP,)}
        for roles in ((place.role,), ways.get(place.role, (DOWN,))):
            of_roles = {role: self.held.get(place._replace(role=role), {}) for role in roles}
            if all(expert in each for each in of_roles.values()):
                return {role: each[expert] for role, each in of_roles.items()}
        return {}

"""The training-free baselines that NASGraph is compared with, as objectives."""

from archfront.common.messages import log
from archfront.objectives.objective import About, Context, Objective
from archfront.objectives.proxies import inputs

PROXIES = ("zico", "naswot", "relu_logdet", "jacob_cov", "grad_norm", "snip", "grasp", "fisher", "synflow")


def proxy(name: str, context: Context) -> Objective:
    # Test images must play no part in choosing a network.
    data = context.data if context.data and context.data.training else None
    source = "It needs no images."
    if name != "synflow":
        source = f"Computed on training images of {data.name}." if data else "Computed on Gaussian noise."
        if not data:
            remedy = f"{context.data.name} has only test images" if context.data else "pass --data"
            log.warning("%s is meant for images and is being given noise; %s", name, remedy)
    trust = f"A training-free score of the network with random weights, not an accuracy. {source}"
    about = About(name=name, kind="proxy", maximize=True, trust=trust)
    return Objective(about, inputs.proxy_values(name, context.space, data, context.seed), job_size=1)

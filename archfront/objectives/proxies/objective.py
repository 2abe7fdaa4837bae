"""The training-free baselines that NASGraph is compared with, as objectives."""

from archfront.common.messages import log
from archfront.objectives.objective import About, Context, Objective
from archfront.objectives.proxies import inputs

PROXIES = ("zico", "naswot", "relu_logdet", "jacob_cov", "grad_norm", "snip", "grasp", "fisher", "synflow")


def proxy(name: str, context: Context) -> Objective:
    source = "It needs no images."
    if name != "synflow":
        source = f"Computed on images of {context.data.name}." if context.data else "Computed on Gaussian noise."
        if not context.data:
            log.warning("%s is meant for images and is being given noise; pass --data", name)
    trust = f"A training-free score of the network with random weights, not an accuracy. {source}"
    about = About(name=name, kind="proxy", maximize=True, trust=trust)
    return Objective(about, inputs.proxy_values(name, context.space, context.data, context.seed), job_size=1)

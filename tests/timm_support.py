import timm
import torch


def random_timm_model(name, **options):
    """Create a timm model with random weights, whose batch norm is not the identity and does not fade the signal."""
    torch.manual_seed(0)
    model = timm.create_model(name, **options)
    for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        torch.nn.init.uniform_(norm.weight, 0.5, 1)
        torch.nn.init.normal_(norm.bias, std=0.2)
    torch.optim.swa_utils.update_bn([torch.randn(8, 3, 64, 64)], model)
    return model.eval()

"""Tiny PyTorch models, exported where they will run, since a .pt2 file belongs to one release."""

import pytest

torch = pytest.importorskip("torch", reason="PyTorch is not installed; `make test` installs it")
nn = torch.nn

GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not GPU, reason="it needs an NVIDIA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


def export(module, path, *shapes, batch=True):
    examples = tuple(torch.zeros(2 if batch else 1, *shape) for shape in shapes)
    free = torch.export.Dim("batch")
    dynamic = tuple({0: free} for _ in shapes) if batch else None
    torch.export.save(torch.export.export(module, examples, dynamic_shapes=dynamic), path)
    return path


class Echo(nn.Module):
    """Gives back what it was fed."""

    def forward(self, image):
        return image + 0


class Residual(nn.Module):
    """A classifier with each pattern that the backend folds or fuses."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(True))
        self.first = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.second = nn.Sequential(nn.Conv2d(8, 8, 1, bias=False), nn.BatchNorm2d(8))
        self.head = nn.Linear(8 * 16, 10)
        for norm in (layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d)):
            for numbers in (norm.running_mean, norm.running_var, norm.weight, norm.bias):
                numbers.data.uniform_(0.3, 1.2)
        self.eval()

    def forward(self, image):
        stem = self.stem(image)
        branch = self.second(self.first(stem))
        branch += stem
        return self.head(nn.functional.avg_pool2d(branch.relu_(), 4).flatten(1))


class Cells(nn.Module):
    """A detector whose 16 boxes score the redness of their part of a 32x32 picture."""

    def __init__(self):
        super().__init__()
        near = torch.cartesian_prod(torch.arange(4), torch.arange(4)).flip(1) / 4
        self.register_buffer("corners", torch.cat([near - 0.1, near + 0.35], 1))

    def forward(self, image):
        red = nn.functional.avg_pool2d(image[:, 2], 8).flatten(1)[..., None] / 255
        return {"scores": red, "boxes": self.corners + 0 * red}

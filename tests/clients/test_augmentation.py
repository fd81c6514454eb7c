import numpy as np
import pytest
import torch

from fedlabelnoise import InputError
from fedlabelnoise.clients.augmentation import draw_moves, mixed, moved
from tests.support import products
from tests.user_files import files, table_folder


def test_a_move_equals_padding_cropping_and_mirroring():
    rng = np.random.default_rng(0)
    images = rng.random((50, 3, 16, 24))
    moves = draw_moves("crop-flip", images.shape, rng)
    results = moved(torch.from_numpy(images), torch.from_numpy(moves))
    for image, (down, across, mirror), result in zip(images, moves, results, strict=True):
        padded = np.pad(image, [(0, 0), (2, 2), (3, 3)], mode="edge")
        crop = padded[:, 2 + down :, 3 + across :][:, :16, :24]
        assert np.array_equal(result, crop[..., ::-1] if mirror else crop)


@pytest.mark.parametrize(("kind", "mirrors"), [("crop", 0), ("crop-flip", 1)])
def test_the_range_of_moves(kind, mirrors):
    moves = draw_moves(kind, (500, 3, 32, 32), np.random.default_rng(0))
    assert (moves.min(0).tolist(), moves.max(0).tolist()) == ([-4, -4, 0], [4, 4, mirrors])


@pytest.mark.long
def test_it_follows_the_seed_and_needs_images(run, tmp_path):
    plain, first, second = (products(run(augment=a).folder) for a in ("none", "crop", "crop"))
    assert plain != first == second
    with pytest.raises(InputError, match="augment=crop needs images"):
        run(augment="crop", **files(table_folder(tmp_path / "table")))


def test_mixup_blends_inputs_and_targets_alike():
    targets = torch.arange(6)
    inputs, soft = mixed(10 * targets[:, None].float(), targets, 6, 1.0, np.random.default_rng(0))
    assert torch.allclose(inputs[:, 0], 10 * soft @ targets.float())
    assert torch.allclose(soft.sum(dim=0), torch.ones(6))
    assert (soft.max(dim=1).values < 1).any()

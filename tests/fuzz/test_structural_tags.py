from .structural_tags import check


def test_the_first_seeds_pass():
    assert sum(map(check, range(60))) > 40

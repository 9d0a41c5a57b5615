import doctest

import pytest

import skpsdd


@pytest.mark.parametrize("name", skpsdd.__all__)
def test_the_examples_of_a_public_class(name):
    """pytest does not collect these, since the classes name another module as theirs."""
    example = doctest.DocTestParser().get_doctest(getattr(skpsdd, name).__doc__, {}, name, None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert example.examples or name == "Vtree"
    assert not doctest.DocTestRunner(optionflags=flags).run(example).failed

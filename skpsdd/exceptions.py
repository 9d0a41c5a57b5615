"""The classes of warnings, by which to filter them. All derive from UserWarning."""


class RuleViolationWarning(UserWarning):
    """Rows break a rule, and so are dropped, ignored, left as they are or scored as impossible."""


class FormulaWarning(UserWarning):
    """A formula may not mean what was intended, or does not suit the rows."""


class DataWarning(UserWarning):
    """A table or a file may not hold what was intended."""


class WeightWarning(UserWarning):
    """Repeated rows may or may not be copies, or a few rows have nearly all the weight."""


class ModelChoiceWarning(UserWarning):
    """The rows or a limit led to another kind of model than the arguments suggest."""


class EstimateWarning(UserWarning):
    """An answer comes from draws where an exact one is usual, or from too few to be trusted."""

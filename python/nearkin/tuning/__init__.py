"""Cross-validation and grid search.

Neighbours are ranked by (distance, row number), so the first k of a search are the k-search. One
search at the largest k therefore answers every smaller k and every way of voting, exactly.

``_search`` has the public names. ``_cells`` expands a grid, ``_trials`` runs the cells on the
folds, ``_votes`` turns one search into many scores, and ``_sheet`` keeps the outcome.
"""

from ._search import GridSearchCV, cross_val_score

__all__ = ["GridSearchCV", "cross_val_score"]

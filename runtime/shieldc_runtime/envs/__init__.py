"""Everything that touches an environment. Only this package imports Gymnasium."""

"""Free text as a sparse matrix of hashed terms, and a user's sparse matrix in the same form.

Importing SciPy's sparse matrices and scikit-learn takes a second, so only models that need this import it.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import murmurhash3_32

from autoimb.data.parsing.spelling import UNSPACED, category_key

N_BUCKETS = 2**16
_TERM = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]{{2,}}")
#: Sums of larger values could overflow float32.
_LARGEST_CELL = 1e30


def hash_terms(cells: Iterable[object]) -> Any:
    """A row for each cell, with a 1 in the bucket of each of its terms (Weinberger et al. 2009)."""
    rows = [sorted(set(map(_bucket, _TERM.findall(category_key(cell).lower())))) for cell in cells]
    starts = np.array([0, *accumulate(map(len, rows))], dtype=np.int32)
    buckets = np.fromiter(chain.from_iterable(rows), np.int32, starts[-1])
    return sparse.csr_array((np.ones(len(buckets), np.float32), buckets, starts), (len(rows), N_BUCKETS))


@lru_cache(maxsize=N_BUCKETS)
def _bucket(term: str) -> int:
    """As scikit-learn's `HashingVectorizer` has it, which costs 200 µs a call before it reads a term."""
    return int(abs(murmurhash3_32(term)) % N_BUCKETS)


def as_float32_csr(rows: Any) -> Any:
    """A copy of a sparse matrix or an array, with finite float32 cells and 32-bit indices."""
    matrix = sparse.csr_array(rows, copy=True)
    matrix.sum_duplicates()
    cells = np.nan_to_num(matrix.data.astype(np.float64)).clip(-_LARGEST_CELL, _LARGEST_CELL)
    # Only csr_matrix narrows 64-bit indices, which some solvers refuse.
    narrow = sparse.csr_matrix((cells.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
    return sparse.csr_array(narrow)

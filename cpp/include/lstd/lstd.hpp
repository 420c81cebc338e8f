// lstd: streaming least-squares temporal-difference learning.
#pragma once

#include <lstd/estimator.hpp>  // IWYU pragma: export
#include <lstd/strided.hpp>    // IWYU pragma: export
#include <lstd/td.hpp>         // IWYU pragma: export
#include <lstd/tiles.hpp>      // IWYU pragma: export

"""Unwrapping a face, computing its edit and rendering it. Arrays in, arrays out.

There are three coordinate spaces:

- Frame coordinates are the picture's pixels.
- The head crop is an upright square around one head, framed as `HEAD`. Its pixels are called cells,
  and a float32 map over it, or over a box of it, is called a grid. The hair has its grids
  on the wide crop, `WIDE`, whose cells are twice as large.
- Skin coordinates are the UV coordinates of `Layout`, in which an `Edit` is held.

Luma runs from 0 to 1, and chroma is centred on 0. A face size is `Placement.size`.
"""

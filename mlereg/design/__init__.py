"""From a frame and formulas to blocks. Input is cleaned here, once; lower layers trust it."""

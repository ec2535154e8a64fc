B
reducel2_7JU•’Ìñpù?
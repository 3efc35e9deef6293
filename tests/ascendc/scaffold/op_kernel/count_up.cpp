#error "this file is for another chip"

bool has_add(), has_scale(), has_sum();

int main() { return !(has_add() && has_scale() && has_sum()); }

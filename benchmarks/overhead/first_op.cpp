// The least program that uses the default plugin. bench_overhead times its whole life.
#include <tenon/tenon.hpp>

int main() { return (tenon::ones({8}) + 1).sum().item<float>() == 16 ? 0 : 1; }

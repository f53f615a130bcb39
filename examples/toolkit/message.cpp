// Sends a message through protobuf. std::format needs GCC 13.
#include <format>
#include <iostream>

#include "tensor.pb.h"

int main() {
  Tensor sent, received;
  sent.set_name("weights");
  sent.add_values(0.5);
  if (!received.ParseFromString(sent.SerializeAsString()) || received.values_size() != 1) return 1;
  std::cout << std::format("{} {}\n", received.name(), received.values(0));
}

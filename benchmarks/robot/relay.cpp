// Passes serialised messages between standard streams and Fast DDS, on loopback alone.
//
//     relay DOMAIN (pub|sub TOPIC TYPE)...
//
// A line is the number of a topic, in the order given, and the message in hexadecimal.
#include <cstdio>
#include <cstring>
#include <iostream>
#include <map>
#include <mutex>
#include <string>

#include <fastdds/dds/domain/DomainParticipant.hpp>
#include <fastdds/dds/domain/DomainParticipantFactory.hpp>
#include <fastdds/dds/publisher/DataWriter.hpp>
#include <fastdds/dds/publisher/Publisher.hpp>
#include <fastdds/dds/subscriber/DataReader.hpp>
#include <fastdds/dds/subscriber/SampleInfo.hpp>
#include <fastdds/dds/subscriber/Subscriber.hpp>
#include <fastdds/rtps/transport/UDPv4TransportDescriptor.h>
#include <fastrtps/utils/IPLocator.h>

using namespace eprosima::fastdds::dds;
namespace rtps = eprosima::fastrtps::rtps;

struct Bytes : TopicDataType {
  explicit Bytes(const char* name) {
    setName(name);
    m_typeSize = 1 << 16;
    m_isGetKeyDefined = false;
    auto_fill_type_object(false);  // As in ROS 2, types are matched by name.
    auto_fill_type_information(false);
  }
  static std::string& text(void* data) { return *static_cast<std::string*>(data); }
  bool serialize(void* data, rtps::SerializedPayload_t* payload) override {
    payload->length = text(data).size();
    std::memcpy(payload->data, text(data).data(), payload->length);
    return true;
  }
  bool deserialize(rtps::SerializedPayload_t* payload, void* data) override {
    text(data).assign(reinterpret_cast<char*>(payload->data), payload->length);
    return true;
  }
  std::function<uint32_t()> getSerializedSizeProvider(void* data) override {
    return [data] { return text(data).size(); };
  }
  void* createData() override { return new std::string; }
  void deleteData(void* data) override { delete &text(data); }
  bool getKey(void*, rtps::InstanceHandle_t*, bool) override { return false; }
};

struct Printer : DataReaderListener {
  explicit Printer(int number) : number(number) {}
  void on_data_available(DataReader* reader) override {
    static std::mutex output;
    std::lock_guard<std::mutex> lock(output);
    std::string message;
    SampleInfo info;
    while (reader->take_next_sample(&message, &info) == ReturnCode_t::RETCODE_OK) {
      if (!info.valid_data) continue;
      std::printf("%d ", number);
      for (unsigned char byte : message) std::printf("%02x", byte);
      std::printf("\n");
      std::fflush(stdout);
    }
  }
  int number;
};

DomainParticipant* Join(int domain) {
  DomainParticipantQos qos;
  auto udp = std::make_shared<eprosima::fastdds::rtps::UDPv4TransportDescriptor>();
  udp->interfaceWhiteList.push_back("127.0.0.1");
  udp->maxInitialPeersRange = 10;
  qos.transport().use_builtin_transports = false;
  qos.transport().user_transports.push_back(udp);
  rtps::Locator_t loopback;
  rtps::IPLocator::setIPv4(loopback, 127, 0, 0, 1);
  qos.wire_protocol().builtin.metatrafficUnicastLocatorList.push_back(loopback);
  qos.wire_protocol().builtin.initialPeersList.push_back(loopback);
  return DomainParticipantFactory::get_instance()->create_participant(domain, qos);
}

int main(int count, char** words) {
  DomainParticipant* node = Join(std::stoi(words[1]));
  Publisher* publisher = node->create_publisher(PUBLISHER_QOS_DEFAULT);
  Subscriber* subscriber = node->create_subscriber(SUBSCRIBER_QOS_DEFAULT);
  std::map<int, DataWriter*> writers;
  for (int i = 2, number = 0; i + 2 < count; i += 3, ++number) {
    TypeSupport(new Bytes(words[i + 2])).register_type(node);
    Topic* topic = node->create_topic(words[i + 1], words[i + 2], TOPIC_QOS_DEFAULT);
    if (std::string(words[i]) == "pub") {  // Reliable and volatile, as by default in ROS 2.
      DataWriterQos qos;
      qos.durability().kind = VOLATILE_DURABILITY_QOS;
      qos.data_sharing().off();
      writers[number] = publisher->create_datawriter(topic, qos);
    } else {
      DataReaderQos qos;
      qos.reliability().kind = RELIABLE_RELIABILITY_QOS;
      qos.history().depth = 10;
      qos.data_sharing().off();
      subscriber->create_datareader(topic, qos, new Printer(number));
    }
  }
  int number;
  for (std::string digits; std::cin >> number >> digits;) {
    std::string message;
    for (size_t i = 0; i < digits.size(); i += 2) {
      message += static_cast<char>(std::stoi(digits.substr(i, 2), nullptr, 16));
    }
    writers.at(number)->write(&message);
  }
  std::_Exit(0);
}

#define BOOST_TEST_MODULE kassay
#include <boost/test/unit_test.hpp>

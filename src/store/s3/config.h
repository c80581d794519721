// What AWS's variables and files say, for one choice of profile.
#pragma once

#include <optional>

#include "net/http.h"
#include "store/s3/config_file.h"

namespace headrace::s3 {

using Variables = std::map<std::string, std::string, std::less<>>;

// HOME and those that start with AWS_. A copy, since the process may change its own while a
// refresh reads them on another thread.
Variables aws_variables();

// Empty if it is absent.
std::string value_of(const Section& section, std::string_view name);
bool is_true(std::string_view value);
// Whether it may stand in a host's name and in a signature's scope.
bool is_region(std::string_view text);
// None if there is no such file.
std::optional<std::string> read_small_file(const std::string& path);

class Config {
 public:
  // Reads the files. `chosen` is the place's ?profile=, whose settings come before the variables.
  Config(Variables variables, std::string chosen);

  // As the files are now.
  Config read_again() const { return {variables_, chosen_}; }

  bool is_chosen() const { return !chosen_.empty(); }
  const std::string& profile_name() const { return profile_name_; }
  // Throws if there is no such profile.
  const Section& profile(const std::string& name) const;
  const Section& profile() const { return profile(profile_name_); }

  std::string variable(std::string_view name) const { return value_of(variables_, name); }
  // The variable or the profile's setting, whichever comes first.
  std::string setting(std::string_view variable_name, std::string_view name) const;
  // With a leading "~" as the home folder.
  std::string expand(const std::string& path) const;

  // None for AWS's own. `service` is "s3" or "sts".
  std::optional<Url> endpoint(const std::string& service) const;
  // Whether the chosen profile names an S3 endpoint, and so has nothing to do with the variables'.
  bool has_own_endpoint() const { return is_chosen() && !profile_endpoint("s3").empty(); }
  // Empty if none is set.
  std::string region() const;
  std::string ca_file() const { return expand(setting("AWS_CA_BUNDLE", "ca_bundle")); }
  bool is_unsigned() const;

 private:
  std::string profile_endpoint(const std::string& service) const;

  Variables variables_;
  std::string chosen_;
  std::string profile_name_;
  std::string config_path_;
  std::string credentials_path_;
  Sections config_;
  Sections profiles_;  // Of both files, by name.
};

}  // namespace headrace::s3

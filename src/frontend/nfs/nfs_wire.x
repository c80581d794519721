/*
 * The layouts of RPC version 2 (RFC 5531), and of NFS and MOUNT version 3 (RFC 1813), for rpcgen.
 *
 * A result here is what follows a status of 0. A list is written an element at a time, and a file's
 * bytes go around XDR, so that neither is copied. There are no enums, since C++ may not hold a
 * value that a client has made up in one.
 */

typedef opaque WireAuthBody<400>;
typedef opaque WireHandle<64>;
typedef opaque WireText<4096>;

struct WireAuth {
  unsigned int flavor;
  WireAuthBody body;
};

struct WireCallStart {
  unsigned int xid;
  unsigned int direction;
  unsigned int rpc_version;
};

struct WireCallRest {
  unsigned int program_number;
  unsigned int program_version;
  unsigned int procedure;
  WireAuth credential;
  WireAuth verifier;
};

struct WireUnixUser {
  unsigned int stamp;
  opaque machine<255>;
  unsigned int uid;
  unsigned int gid;
  unsigned int groups<16>;
};

struct WireTime {
  unsigned int seconds;
  unsigned int nanoseconds;
};

struct WireDevice {
  unsigned int high;
  unsigned int low;
};

struct WireAttributes {
  unsigned int type;
  unsigned int permissions;
  unsigned int links;
  unsigned int uid;
  unsigned int gid;
  unsigned hyper size;
  unsigned hyper used;
  WireDevice device;
  unsigned hyper file_system;
  unsigned hyper id;
  WireTime accessed;
  WireTime modified;
  WireTime changed;
};

/* 0 leaves it, and 1 takes the server's time. */
union WireNewTime switch (unsigned int how) {
  case 0: void;
  case 1: void;
  case 2: WireTime time;
};

struct WireChanges {
  unsigned int *permissions;
  unsigned int *uid;
  unsigned int *gid;
  unsigned hyper *size;
  WireNewTime accessed;
  WireNewTime modified;
};

struct WireName {
  WireHandle directory;
  WireText text;
};

struct WireSetAttributes {
  WireHandle object;
  WireChanges changes;
  WireTime *if_changed_at;
};

struct WireAccess {
  WireHandle object;
  unsigned int rights;
};

/* For READ and COMMIT. */
struct WireRange {
  WireHandle file;
  unsigned hyper offset;
  unsigned int count;
};

/* `length` bytes follow. */
struct WireWrite {
  WireRange range;
  unsigned int stability;
  unsigned int length;
};

/* Unchecked, guarded or exclusive. */
union WireCreation switch (unsigned int how) {
  case 0: WireChanges unchecked;
  case 1: WireChanges guarded;
  case 2: unsigned hyper verifier;
};

struct WireCreate {
  WireName name;
  WireCreation creation;
};

struct WireMakeDirectory {
  WireName name;
  WireChanges changes;
};

struct WireMakeLink {
  WireName name;
  WireChanges changes;
  WireText target;
};

struct WireDeviceFile {
  WireChanges changes;
  WireDevice device;
};

union WireSpecial switch (unsigned int type) {
  case 3: WireDeviceFile block_device;
  case 4: WireDeviceFile character_device;
  case 6: WireChanges socket_file;
  case 7: WireChanges pipe_file;
  default: void;
};

struct WireMakeSpecial {
  WireName name;
  WireSpecial special;
};

struct WireRename {
  WireName from;
  WireName to;
};

struct WireLink {
  WireHandle file;
  WireName name;
};

struct WireList {
  WireHandle directory;
  unsigned hyper cookie;
  unsigned hyper verifier;
  unsigned int most_bytes;
};

/* Here the `most_bytes` of `list` is a hint, for the names alone. */
struct WireListPlus {
  WireList list;
  unsigned int most_bytes;
};

struct WireEntry {
  unsigned hyper id;
  WireText name;
  unsigned hyper cookie;
};

struct WireReadResult {
  unsigned int count;
  bool is_at_end;
  unsigned int length;
};

struct WireWriteResult {
  unsigned int count;
  unsigned int stability;
  unsigned hyper verifier;
};

struct WireSpace {
  unsigned hyper bytes;
  unsigned hyper free_bytes;
  unsigned hyper available_bytes;
  unsigned hyper files;
  unsigned hyper free_files;
  unsigned hyper available_files;
  unsigned int steady_seconds;
};

struct WireSizes {
  unsigned int largest;
  unsigned int preferred;
  unsigned int multiple;
};

struct WireFeatures {
  WireSizes reads;
  WireSizes writes;
  unsigned int preferred_listing;
  unsigned hyper largest_file;
  WireTime time_step;
  unsigned int properties;
};

struct WireNaming {
  unsigned int most_links;
  unsigned int longest_name;
  bool refuses_long_names;
  bool restricts_chown;
  bool ignores_case;
  bool keeps_case;
};

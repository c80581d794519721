// S3's operations. They run on the gateway's threads, and throw what `fault_of` translates.
#pragma once

#include "frontend/s3/call.h"

namespace headrace::s3_gateway {

// These have the body whole.

Reply list_buckets(const Call& call);
Reply create_bucket(const Call& call);
Reply head_bucket(const Call& call);
Reply delete_bucket(const Call& call);

// The settings that no bucket or object can change, such as its ACL.
bool is_fixed_setting(std::string_view parameter);
Reply get_setting(const Call& call, std::string_view parameter);
Reply put_setting(const Call& call, std::string_view parameter);
Reply delete_setting(const Call& call, std::string_view parameter);

Reply get_versioning(const Call& call);
Reply put_versioning(const Call& call);
Reply get_bucket_lock(const Call& call);
Reply put_bucket_lock(const Call& call);

Reply get_retention(const Call& call);
Reply put_retention(const Call& call);
Reply get_legal_hold(const Call& call);
Reply put_legal_hold(const Call& call);

Reply list_objects(const Call& call);
Reply list_versions(const Call& call);

Reply get_attributes(const Call& call);
Reply delete_object(const Call& call);
Reply delete_objects(const Call& call);

// Of an object or a bucket.
Reply get_tags(const Call& call);
Reply put_tags(const Call& call);
Reply delete_tags(const Call& call);

Reply create_upload(const Call& call);
Reply complete_upload(const Call& call);
Reply abort_upload(const Call& call);
Reply list_uploads(const Call& call);
Reply list_upload_parts(const Call& call);

// And HEAD. Call it on the server's thread, which it leaves if it has to wait.
void get_object(const SharedCall& call);

// These move bytes, and answer in their own time. Each also takes a part of an upload.
void put_bytes(const SharedCall& call);
void copy_bytes(const SharedCall& call);

// It learns who the caller is from the body.
void post_form(const SharedCall& call);

}  // namespace headrace::s3_gateway
